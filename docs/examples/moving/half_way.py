import sys

from absl import app, flags

import glowcfg

NAME = flags.DEFINE_string("name", "nobody", "Who.")  # not moved yet
TIMES = glowcfg.define("times", 1, "How often.", minimum=1)


def main(argv):
    print(NAME.value, TIMES.value, *argv[1:])


_, rest = glowcfg.parse(known_only=True)
app.run(main, argv=[sys.argv[0], *rest])
