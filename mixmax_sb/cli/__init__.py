"""The ``mixmax-sb`` command."""
