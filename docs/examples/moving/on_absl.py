from absl import app, flags

NAME = flags.DEFINE_string("name", None, "Who.", required=True)
TIMES = flags.DEFINE_integer("times", 1, "How often.", lower_bound=1)
TAG = flags.DEFINE_multi_string("tag", [], "A label.")


def main(argv):
    print(NAME.value, TIMES.value, *TAG.value, *argv[1:])


app.run(main)
