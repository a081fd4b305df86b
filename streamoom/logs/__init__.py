"""Raw log lines: their templates, their time stamps and their stack traces."""
