"""YAML files and command lines: what SpeechBrain and hyperpyyaml leave to a project."""
