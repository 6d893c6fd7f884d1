from tests.support.shop_fixtures import ledger, proxy, shop, sinan_catalog  # noqa: F401
