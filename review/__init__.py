"""The review server and its web page, where curators accept and reject pairs."""
