"""What the package raises."""


class OpdiffError(Exception):
    """opdiff could give no report."""


class InputError(OpdiffError, ValueError):
    """The model, the inputs or an option is at fault."""
