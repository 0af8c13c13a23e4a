import pytest
from django.db import connection

from tests.support.servers import find_program


@pytest.mark.engine
def test_the_switch_chooses_the_database(application, settings):
    assert connection.vendor == ("postgresql" if settings.ON_POSTGRES else "sqlite")


@pytest.mark.engine
def test_an_install_starts_migrated_with_an_admin(install):
    assert install.sql("SELECT username FROM auth_user") == [("admin",)]


@pytest.mark.engine
def test_the_migrations_make_the_tables_that_tests_use(make_install, settings):
    """On PostgreSQL. The test of the wheel migrates SQLite."""
    install = make_install(migrated=not settings.ON_POSTGRES)
    install.run("migrate", "--skip-checks")
    install.run("verify_ledger")


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_is_named(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="no-such-program is not installed"):
        find_program("no-such-program")
