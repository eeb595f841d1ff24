"""Find road scenes on which three steering models disagree. See --help."""

from deepxplore.cli import gen_diff

if __name__ == "__main__":
    raise SystemExit(gen_diff("driving"))
