"""Running trials: the claim loop, its supervised children, and the driver's executors."""
