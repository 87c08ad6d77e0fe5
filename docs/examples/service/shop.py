import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from wsgiref.simple_server import make_server

import glowcfg
from glowcfg import REQUIRED, flag


class Serve(glowcfg.Group):
    port: int = flag(8080, "The port to listen on.", writable=False)
    workers: int = flag(2, "Processes that work out prices.", minimum=1)


class Settings(glowcfg.Config):
    serve: Serve
    discount: int = flag(0, "Per cent off.", minimum=0, maximum=100)
    api_key: str = flag(REQUIRED, "The key to the supplier's catalogue.", secret=True)


@glowcfg.main(Settings, env_prefix="SHOP_", env_file=".env", secrets_dir="secrets", watch=True)
def main(settings: Settings) -> None:
    """A small shop."""
    glowcfg.on_change(lambda new: print(f"now {new.discount}% off", flush=True), "discount")


def price(full: float) -> float:
    return full * (100 - glowcfg.current(Settings).discount) / 100


@main.command
def quote(settings: Settings, *amounts: float) -> None:
    """Prints what some amounts come to."""
    print(*map(price, amounts), f"(key of {len(settings.api_key)} characters)")


@main.command
def serve(settings: Settings) -> None:
    """Answers each request with a price from this process, and one from a worker."""

    def answer(request, respond):
        respond("200 OK", [("Content-Type", "text/plain")])
        return [f"{price(100)} {workers.submit(price, 100).result()}".encode()]

    with ProcessPoolExecutor(settings.serve.workers, multiprocessing.get_context("spawn")) as workers:
        server = make_server("127.0.0.1", settings.serve.port, answer)
        print(f"listening on port {server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
