"""The phase and the pass behind a fault that shows only when the module runs."""
