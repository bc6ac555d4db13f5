"""Hand-written agent loops on the OpenAI and Anthropic clients."""

import json

import anthropic
import openai

from tests.sdk.programs import MODEL, QUESTIONS, SYSTEM, drained, get_order, settled


async def chat(way="sync", tool=get_order, questions=QUESTIONS):
    client = openai.AsyncOpenAI() if way.startswith("async") else openai.OpenAI()
    messages = [{"role": "system", "content": SYSTEM}]

    async def ask():
        if not way.endswith("stream"):
            return (await settled(client.chat.completions.create(model=MODEL, messages=messages))).choices[0].message
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        stream = await settled(client.chat.completions.create(model=MODEL, messages=messages, stream=True))
        for chunk in await drained(stream):
            state.handle_chunk(chunk)
        return state.get_final_completion().choices[0].message

    for question in questions:
        messages.append({"role": "user", "content": question})
        while (message := await ask()).tool_calls:
            (call,) = message.tool_calls
            result = tool(**json.loads(call.function.arguments))
            messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        messages.append({"role": "assistant", "content": message.content})
    await settled(client.close())


async def responses(way="sync", tool=get_order, stored=False):
    client = openai.AsyncOpenAI() if way.startswith("async") else openai.OpenAI()
    items, previous = [], {}

    async def ask():
        streamed = way.endswith("stream")
        response = await settled(
            client.responses.create(model=MODEL, instructions=SYSTEM, input=items, stream=streamed, **previous)
        )
        if streamed:
            response = (await drained(response))[-1].response
        items.extend(response.output)
        if stored:
            items.clear()
            previous["previous_response_id"] = response.id
        return response.output[0]

    for question in QUESTIONS:
        items.append({"role": "user", "content": question})
        while (item := await ask()).type == "function_call":
            result = tool(**json.loads(item.arguments))
            items.append({"type": "function_call_output", "call_id": item.call_id, "output": result})
    await settled(client.close())


async def claude(way="sync", tool=get_order):
    client = anthropic.AsyncAnthropic() if way.startswith("async") else anthropic.Anthropic()
    messages = []
    request = {"model": MODEL, "max_tokens": 100, "system": SYSTEM, "messages": messages}

    async def ask():
        if way == "sync-stream":
            with client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        elif way == "async-stream":
            async with client.messages.stream(**request) as stream:
                message = await stream.get_final_message()
        else:
            message = await settled(client.messages.create(**request))
        messages.append({"role": "assistant", "content": message.content})
        return message.content[0]

    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        while (block := await ask()).type == "tool_use":
            result = {"type": "tool_result", "tool_use_id": block.id, "content": tool(**block.input)}
            messages.append({"role": "user", "content": [result]})
    await settled(client.close())
