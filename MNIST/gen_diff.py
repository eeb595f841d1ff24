"""Find digits on which three LeNets disagree. Run with --help for the arguments."""

from deepxplore.cli import gen_diff

if __name__ == "__main__":
    raise SystemExit(gen_diff("mnist"))
