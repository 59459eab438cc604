"""A second service, on Flask, which the help desk asks about each message."""

from flask import Flask, request
from openai import OpenAI

app = Flask(__name__)
client = OpenAI()


@app.get("/health")
def health():
    return {"ok": 1}


@app.post("/check")
def check():
    messages = [{"role": "user", "content": f"Is this safe? {request.json['text']}"}]
    completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return {"allowed": completion.choices[0].message.content == "Safe."}
