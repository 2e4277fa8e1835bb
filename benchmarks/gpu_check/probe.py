"""Say whether there is a GPU. It runs no kernel, so that a wrong one is left for the tests."""

import sys


def main() -> None:
    try:
        from gpugbm.backends.cuda import cards

        card = cards.describe_card(cards.current_card())
    except (ImportError, OSError, RuntimeError) as error:
        sys.exit(f"{type(error).__name__}: {error}")
    if reason := cards.shortcoming(card):
        sys.exit(reason)
    print(card)


if __name__ == "__main__":
    main()
