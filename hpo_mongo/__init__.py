"""A hyperparameter optimizer with hyperopt's interface and a fault-tolerant MongoDB worker pool."""

__version__ = "0.1.0"
