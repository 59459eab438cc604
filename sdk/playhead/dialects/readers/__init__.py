"""One module for each wire format, each defining a `DIALECT` that `dialects/table.py` lists.

`openai_shapes` and `gemini_content` define none: they hold what one provider's formats share.
"""
