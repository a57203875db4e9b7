"""The check of includes that `./bootstrap lint` runs."""

import pytest

from tests import layers


@pytest.mark.parametrize(
    ("path", "header", "allowed"),
    [
        ("daemon/plan/a.cc", '"daemon/catalog/catalog.h"', True),
        ("daemon/plan/a.cc", '"daemon/store/store.h"', False),
        ("daemon/plan/a.cc", '"../store/store.h"', False),
        ("daemon/service/a.cc", '"daemon/tasks/net/http.h"', False),
        ("daemon/main.cc", '"daemon/tasks/dispatch.h"', True),
        ("daemon/change/a.cc", "<curl/curl.h>", False),
        ("daemon/tasks/a.cc", "<curl/curl.h>", True),
        ("daemon/service/queries/a.cc", '"daemon/service/wiring.h"', False),
        ("daemon/elsewhere/a.cc", "<string>", False),
        ("client/cli/a.cc", '"daemon/base/log.h"', False),
    ],
)
def test_an_include_is_allowed_only_by_the_table(path, header, allowed):
    text = f"#include {header}\nnamespace mlstack::{path.split('/')[1]} {{}}"
    assert (layers.violations(path, text) == []) == allowed
