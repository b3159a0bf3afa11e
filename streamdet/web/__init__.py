"""The live page.

The detector's thread only copies a few samples and posts them (`watching`, `sampling`). The
server's thread turns those into messages (`part`), keeps the latest (`journal`), and
hands them to any browser that asks (`server`). The browser's own files are in `page/`.
"""
