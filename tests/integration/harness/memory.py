"""A task that uses memory as it is told."""

from .study import Study

# hog take=50 fork=3 hold=1.5: the words are done in order. Sizes are in MiB.
HOG = """
    #!/usr/bin/python3 -S
    import os, sys, time
    held, children = [], []
    for word in sys.argv[1:]:
        action, _, value = word.partition("=")
        if action == "take":
            held += [bytearray(b"x") * (1 << 20) for _ in range(int(value))]
        elif action == "free":
            held.clear()
        elif action == "fork":
            while len(children) < int(value) and all(children):
                children.append(os.fork())
        elif action == "hold":
            time.sleep(float(value))
        elif action == "say":
            open(value, "a").close()
        elif action == "await":
            while not os.path.exists(value):
                time.sleep(0.02)
    for child in children if all(children) else []:
        os.waitpid(child, 0)
    os._exit(0)
"""

MIB = 1 << 20


def add_hog(study: Study) -> None:
    """As `./hog`."""
    study.write("hog", HOG, executable=True)
