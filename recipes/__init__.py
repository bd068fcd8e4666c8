"""The SpeechBrain scripts. Installed, this folder is ``mixmax_sb.recipes``."""
