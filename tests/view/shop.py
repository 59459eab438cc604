"""An invented support agent, with a scripted model, that leaves one of everything in a run."""

import json
import time
import uuid

import httpx

import playhead
from tests.support.server import chat

QUESTION = "My desk lamp arrived broken. Please refund order A-1042."
POLICY = [
    {"id": "returns.md#damage", "score": 0.91, "text": "Goods that arrive damaged are refunded."},
    {"id": "returns.md#window", "score": 0.74, "text": "A return must begin within 30 days."},
    {"id": "shipping.md#claims", "score": 0.38, "text": "The carrier covers loss in transit."},
]


class Shop:
    """`pace` is the seconds that the quickest call takes."""

    def __init__(self, server, total=40, pace=0.0):
        self.total, self.pace, self.busy = total, pace, True
        self.client = httpx.Client(base_url=server.url, verify=False)
        server.respond = self._respond

    def _respond(self, request):
        if request.method == "GET":
            time.sleep(2 * self.pace)
            return {"state": "delivered", "damage_reported": True}
        time.sleep(9 * self.pace)
        results = [x["content"] for x in request.json["messages"] if x["role"] == "tool"]
        if not results:
            reply = _calling("get_order", "I need the order before I promise anything.")
        elif len(results) == 1:
            why = "The carrier confirms the damage, so the policy allows a full refund."
            reply = _calling("refund", why, amount=json.loads(results[0])["total"])
        else:
            reply = chat(f"I am sorry about the lamp. {json.loads(results[-1])}")
        asked = len(request.body) // 4
        return {**reply, "usage": {"prompt_tokens": asked, "completion_tokens": 24 + asked // 20}}

    @playhead.retrieval(name="search_policy", source="help-centre")
    def search_policy(self, query):
        time.sleep(3 * self.pace)
        return POLICY

    @playhead.tool(name="get_order")
    def get_order(self, order):
        time.sleep(self.pace)
        parcel = self.client.get(f"/parcels/{order}").json()
        return {"item": "desk lamp", "total": self.total, "parcel": parcel}

    @playhead.tool(name="refund")
    def refund(self, order, amount):
        time.sleep(4 * self.pace)
        if self.busy:
            self.busy = False
            raise TimeoutError("The payment service did not answer.")
        return f"Refund of {amount} EUR sent."

    @playhead.step(name="gather_context")
    def gather_context(self, question):
        playhead.state("customer", {"tier": "regular", "open_tickets": 0})
        return " ".join(hit["text"] for hit in self.search_policy(question)[:2])

    @playhead.step(name="act")
    def act(self, name, arguments):
        try:
            return getattr(self, name)(**arguments)
        except TimeoutError:
            return getattr(self, name)(**arguments)

    @playhead.agent(name="support_agent")
    def support_agent(self, question):
        uuid.uuid4()
        playhead.note("plan", "Read the policy, look the order up, then refund it.")
        rules = f"You are a shop's support agent. {self.gather_context(question)}"
        messages = [{"role": "system", "content": rules}, {"role": "user", "content": question}]
        tools = [{"type": "function", "function": {"name": x}} for x in ("get_order", "refund")]
        while True:
            body = {"model": "gpt-4o", "temperature": 0.2, "messages": messages, "tools": tools}
            response = self.client.post("/v1/chat/completions", json=body)
            reply = response.json()["choices"][0]["message"]
            if "tool_calls" not in reply:
                playhead.check("refund is at most 100 EUR", self.total <= 100)
                return reply["content"]
            (call,) = reply["tool_calls"]
            result = self.act(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)},
            ]


def _calling(name, why, **arguments):
    function = {"name": name, "arguments": json.dumps({"order": "A-1042", **arguments})}
    call = {"id": f"call_{name}", "type": "function", "function": function}
    return chat(None, tool_calls=[call], reasoning_content=why)


def record(server, total=40, pace=0.0):
    Shop(server, total, pace).support_agent(QUESTION)
    return playhead.load("last")
