"""Find PDF feature vectors on which three malware detectors disagree. See --help."""

from deepxplore.cli import gen_diff

if __name__ == "__main__":
    raise SystemExit(gen_diff("pdf"))
