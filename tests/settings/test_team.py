import pytest

from tasks.core.errors import ServiceError
from tests.drawing import write

SERVERS = "git: origin.git\nstorage: s3://bucket/site\nmlflow: http://127.0.0.1:1\n"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("database: postgresql://me:s3cr@t@127.0.0.1/site", "database holds a password"),
        ("database: postgresql://127.0.0.1/site?password=s3cr", "database holds a password"),
        ("database: mysql://127.0.0.1/site", "an address such as postgresql://"),
        ("databse: postgresql://127.0.0.1/site", "Did you mean 'database'?"),
        ("database: postgresql://127.0.0.1/site\nmlflow_logins: a, b", "mlflow_logins: it should be a list"),
        ("", "database: Field required"),
    ],
)
def test_a_wrong_file_of_servers_makes_nothing(nowhere, tmp_path, line, says):
    text = nowhere.refused(2, "init", "site", "--team", write(tmp_path / "servers.yaml", SERVERS + line))
    assert (says in text, "s3cr" in text, (tmp_path / "site").exists()) == (True, False, False)


def test_no_error_shows_a_password():
    error = ServiceError("https://me:p@ss/1@host/x and postgresql://host:5432/db?password=abc&sslmode=require failed")
    assert str(error) == "https://me:***@host/x and postgresql://host:5432/db?password=***&sslmode=require failed"
