"""Help texts that list the agent clients. The registry is imported only when such a text is shown."""

import click


class _ListsClients:
    """Fills in `{clients}`, `{clients_with_transcripts}` and `{headless_clients}` whenever click reads `help`."""

    @property
    def help(self) -> str | None:
        from okf.clients import registry

        return (self._template or "").format(
            clients=registry.in_words(registry.CLIENTS, "or"),
            clients_with_transcripts=registry.in_words(registry.titles_with_transcripts(), "and"),
            headless_clients=", ".join(name for name, client in registry.CLIENTS.items() if client.headless),
        )

    @help.setter
    def help(self, template: str | None) -> None:
        self._template = template


class Command(_ListsClients, click.Command):
    """A command whose help lists clients."""


class Option(_ListsClients, click.Option):
    """An option whose help lists clients."""
