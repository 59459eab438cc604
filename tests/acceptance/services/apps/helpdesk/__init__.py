"""A help desk on FastAPI, LangGraph, SQLAlchemy, Redis and RQ."""
