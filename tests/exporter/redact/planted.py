"""Made-up secrets, built by concatenation so that no scanner takes them for real ones."""

GONE = "[REDACTED:credentials]"
RANDOM = "q7Zk2mXv9LpR4tYw8NcB3hJd6FgS1aQe5UoI0xKz"
KEY = "sk-" + "proj-" + RANDOM
SHAPELESS = "f3a9" + "c1d27be04c6a9d15"
