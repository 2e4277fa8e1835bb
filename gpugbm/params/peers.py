"""What XGBoost, LightGBM, CatBoost and scikit-learn call our parameters, and those that we lack."""

from collections.abc import Collection, Iterable

_THEIRS = {
    "n_estimators": "num_boost_round num_round num_rounds num_iterations num_iteration num_trees "
    "n_iter nrounds iterations max_iter",
    "learning_rate": "eta shrinkage_rate",
    "max_depth": "depth",
    "max_leaves": "num_leaves num_leaf max_leaf_nodes grow_policy",
    "min_samples_leaf": "min_data_in_leaf min_child_samples min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    "reg_lambda": "lambda lambda_l2 l2_leaf_reg l2_regularization",
    "reg_alpha": "lambda_l1",
    "gamma": "min_split_loss min_split_gain min_gain_to_split",
    "subsample": "bagging_fraction bagging_freq subsample_freq sub_row",
    "sampling_method": "data_sample_strategy bootstrap_type top_rate other_rate",
    "colsample_bytree": "feature_fraction sub_feature",
    "colsample_bynode": "feature_fraction_bynode colsample_bylevel rsm max_features",
    "thresholds": "extra_trees random_strength",
    "max_bin": "border_count max_bins",
    "monotone_constraints": "monotone_constraint monotonic_cst",
    "interaction_constraints": "interaction_cst",
    "categorical_features": "categorical_feature cat_features feature_types",
    "early_stopping_rounds": "early_stopping_round early_stopping n_iter_no_change od_wait od_type",
    "eval_metric": "metric metrics custom_metric scoring",
    "objective": "loss loss_function application",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "lambdarank_num_pair_per_sample": "lambdarank_truncation_level",
    "device": "device_type task_type devices gpu_id gpu_device_id",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "seed random_seed",
}
_OTHERS = {
    "use reg_alpha for the L1 penalty, quantile for a level, or huber_delta": "alpha",
    "trees are always grown from histograms, and device says where": "tree_method",
    "only plain tree boosting is offered": "booster boosting boosting_type num_parallel_tree "
    "linear_tree",
    "text and categorical columns need no setting; mark others in categorical_features": (
        "enable_categorical max_cat_to_onehot one_hot_max_size cat_smooth cat_l2"
    ),
    "missing values are NaN or None": "missing use_missing zero_as_missing nan_mode",
    "the classes are found in y": "num_class classes_count",
    "the start is fitted, and fit takes an offset": "base_score boost_from_average",
    "a fit prints nothing; use callbacks to watch it": "verbose verbosity silent logging_level",
    "give init_model to fit": "warm_start",
}
OUR_NAMES = {name: ours for ours, names in _THEIRS.items() for name in names.split()}
_ADVICE = {name: advice for advice, names in _OTHERS.items() for name in names.split()}


def advice_on(names: Iterable[str], known: Collection[str]) -> str:
    """What to do about each name that is another library's. Empty if there is none."""
    advice = _ADVICE | {
        name: f"use {ours}" if ours in known else f"ours is {ours}, which this estimator lacks"
        for name, ours in OUR_NAMES.items()
    }
    return ". ".join(
        f"{name} is another library's parameter: {advice[name]}"
        for name in names
        if name in advice and name not in known
    )
