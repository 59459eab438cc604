"""An agent on the real `openai` client: a model call, a tool, and a streamed model call.

python weather.py MODEL_URL [SIZE_OF_THE_FORECAST]
"""

import hashlib
import json
import os
import sys

import openai

import playhead

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "forecast", "parameters": PARAMETERS}}]


@playhead.tool
def forecast(city):
    with open(os.environ.get("WITNESS", os.devnull), "w") as witness:
        print("forecast", file=witness)
    # Noise, so that compression does not take it below a size limit.
    return {"city": city, "sky": "snow ☃", "detail": hashlib.shake_128().hexdigest(SIZE // 2)}


@playhead.agent
def weather(question):
    messages = [{"role": "user", "content": question}]
    with openai.OpenAI(base_url=f"{sys.argv[1]}/v1", api_key="none", max_retries=0) as client:
        asked = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
        [call] = asked.choices[0].message.tool_calls
        found = forecast(**json.loads(call.function.arguments))
        messages += [
            asked.choices[0].message.model_dump(exclude_none=True),
            {"role": "tool", "tool_call_id": call.id, "content": found["sky"]},
        ]
        stream = client.chat.completions.create(model="gpt-4o", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


SIZE = int(sys.argv[2]) if sys.argv[2:] else 0

if __name__ == "__main__":
    if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
        playhead.init()
    print(weather("Will it snow in Tromsø?"))
