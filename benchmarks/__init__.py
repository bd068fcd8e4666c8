"""Speed and memory, beside other denoisers. Installed, this is ``mixmax_sb.benchmarks``."""
