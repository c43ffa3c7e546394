"""What every destination must do. Each test_<adapter>.py runs the same suite on its own server."""

import pytest

pytest.register_assert_rewrite("conformance.modes", "conformance.values", "conformance.events", "conformance.kills", "conformance.verify",
                               "conformance.late", "conformance.log", "conformance.warehouse")
