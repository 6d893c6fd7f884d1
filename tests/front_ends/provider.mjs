// The AI SDK's OpenAI provider, which sends its whole history in each request.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai7";
import { END_USER, LOCATE, locate } from "./shared.mjs";

export async function turns({ url, texts, stream, api = "responses", asEndUser }) {
  const headers = asEndUser ? END_USER : {};
  const model = createOpenAI({ baseURL: `${url}/v1`, apiKey: "local", headers })[api]("desk");
  const offered = { locate: tool({ inputSchema: jsonSchema(LOCATE.parameters), execute: locate }) };
  const tools = api === "responses" ? offered : undefined;
  const messages = [];
  const answers = [];
  for (const text of texts) {
    messages.push({ role: "user", content: text });
    let failure;
    const options = { model, tools, messages, stopWhen: stepCountIs(5), onError: ({ error }) => (failure = error) };
    try {
      const result = stream ? streamText(options) : await generateText(options);
      const answer = await result.text;
      messages.push(...(await result.responseMessages));
      answers.push(failure || (await result.finishReason) !== "stop" ? "(failed)" : answer);
    } catch {
      answers.push("(failed)");
    }
  }
  return answers;
}
