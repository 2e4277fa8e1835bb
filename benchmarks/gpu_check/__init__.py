"""Everything that needs a real GPU. __main__.py runs the other modules, each as a process."""
