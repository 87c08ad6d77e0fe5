import glowcfg

NAME = glowcfg.define("name", glowcfg.REQUIRED, "Who.", type=str)
TIMES = glowcfg.define("times", 1, "How often.", minimum=1)
TAG = glowcfg.define("tag", (), "A label.", repeated=True)


@glowcfg.main()
def main(settings, *files):
    print(NAME.value, TIMES.value, *TAG.value, *files)


main()
