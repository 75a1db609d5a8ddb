"""The ports, data folders and variables of the images of common data stores."""

from typing import NamedTuple


class Image(NamedTuple):
    """A data store's image.

    `data` is its data folder, and `data_elsewhere` lists those of other packagings of the same program. `user`,
    `database` and `password` name the variables that set up its account. `probe` is a health check command.
    """

    scheme: str = ""
    port: str = ""
    data: str = ""
    data_elsewhere: tuple[str, ...] = ()
    probe: str = ""
    user: str = ""
    database: str = ""
    password: str = ""


IMAGES = {
    "postgres": Image(
        "postgres", "5432", "/var/lib/postgresql/data", ("/var/lib/pgsql/data", "/var/lib/postgres/data"),
        "pg_isready -U $$POSTGRES_USER -d {database}", "POSTGRES_USER", "POSTGRES_DB", "POSTGRES_PASSWORD_FILE",
    ),
    "mariadb": Image(
        "mysql", "3306", "/var/lib/mysql", ("/var/lib/mariadb", "/bitnami/mariadb"),
        "healthcheck.sh --connect --innodb_initialized", "MARIADB_USER", "MARIADB_DATABASE", "MARIADB_PASSWORD_FILE",
    ),
    "mongo": Image(
        "mongodb", "27017", "/data/db", ("/var/lib/mongodb", "/var/lib/mongo"),
        "mongosh --quiet --eval 'db.hello()'", "MONGO_INITDB_ROOT_USERNAME", "", "MONGO_INITDB_ROOT_PASSWORD_FILE",
    ),
    "clickhouse": Image(
        "clickhouse", "9000", "/var/lib/clickhouse", ("/bitnami/clickhouse", "/var/lib/clickhouse-server"),
        "wget -q --spider http://127.0.0.1:8123/ping", "CLICKHOUSE_USER", "CLICKHOUSE_DB", "CLICKHOUSE_PASSWORD_FILE",
    ),
    "redis": Image("redis", "6379", "/data", ("/var/lib/redis", "/bitnami/redis/data"), "redis-cli -p {port} ping"),
    "valkey/valkey": Image(
        "redis", "6379", "/data", ("/var/lib/valkey", "/bitnami/valkey/data"), "valkey-cli -p {port} ping"
    ),
}  # fmt: skip
