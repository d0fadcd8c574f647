"""Throwaway databases on the servers that scripts/test starts, reached through their own clients."""

import itertools
import os
import sqlite3
import subprocess
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path

NUMBERS = itertools.count(1)


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Database(ABC):
    url: str

    @abstractmethod
    def run(self, sql: str) -> str:
        """Runs one statement, and gives its rows as text."""

    @abstractmethod
    def settle(self) -> None:
        """Does the upkeep that earlier writes have left, so that it falls into no timed run."""


class Postgres(Database):
    def __init__(self, _folder: Path) -> None:
        server, name = f"postgresql://postgres@{os.environ['DOWNFLOW_TEST_POSTGRES']}", f"bench_{next(NUMBERS)}"
        self.url = f"{server}/postgres?sslmode=disable"
        self.run(f"CREATE DATABASE {name} TEMPLATE template0 LC_COLLATE 'C'")
        self.url = f"{server}/{name}?sslmode=disable"

    def psql(self, *arguments: str) -> list[str]:
        return ["psql", "-XAtq", "--set=ON_ERROR_STOP=1", self.url, *arguments]

    def run(self, sql: str) -> str:
        return output_of(*self.psql("-c", "SET client_min_messages = error", "-c", sql))

    def settle(self) -> None:
        self.run("VACUUM ANALYZE")
        self.run("CHECKPOINT")


class Mariadb(Database):
    def __init__(self, _folder: Path) -> None:
        self.address, self.name, name = os.environ["DOWNFLOW_TEST_MYSQL"], "mysql", f"bench_{next(NUMBERS)}"
        self.run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        self.name, self.url = name, f"mysql://root@{self.address}/{name}?ssl-mode=disabled"

    def client(self, *arguments: str) -> list[str]:
        host, port = self.address.split(":")
        return ["mariadb", "--no-defaults", "-N", "-uroot", "-h", host, "-P", port, self.name, *arguments]

    def run(self, sql: str) -> str:
        return output_of(*self.client("-e", sql))

    def settle(self) -> None:
        for table in self.run("SHOW TABLES").split():
            self.run(f"ANALYZE TABLE {table}")


class Sqlite(Database):
    def __init__(self, folder: Path) -> None:
        self.path = folder / f"bench_{next(NUMBERS)}.db"
        self.url = f"sqlite:{self.path}"

    def run(self, sql: str) -> str:
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return "\n".join("|".join(map(str, row)) for row in connection.execute(sql))

    def settle(self) -> None:
        os.sync()
