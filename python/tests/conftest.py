"""With this file here, the tests in folders below can import `helpers` too."""
