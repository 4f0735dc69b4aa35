"""The monitoring desk's page and the HTTP API, on top of an ordinary subscriber."""
