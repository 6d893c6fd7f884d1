// The stream helper of OpenAI's npm client, which checks each event against those before it.
import OpenAI from "openai";
import { backAgain, LOCATE, locate } from "./shared.mjs";

export async function turn({ url, text, image, approve = true }) {
  const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "local" });
  const seen = { requests: 0, rejoins: 0, clientCalls: 0 };

  async function respond(body) {
    let id;
    seen.requests++;
    for (let stream = responses.stream(body); ; stream = responses.stream({ response_id: id })) {
      stream.on("response.created", ({ response }) => (id = response.id));
      try {
        return await stream.finalResponse();
      } catch (error) {
        if (!id || !(error.code === "run_unfinished" || /terminated/.test(error.message))) throw error;
      }
      seen.rejoins++;
      await backAgain(url);
    }
  }

  function replyTo(item) {
    if (item.type === "mcp_approval_request") {
      return [{ type: "mcp_approval_response", approval_request_id: item.id, approve, reason: "Because" }];
    }
    if (item.type !== "function_call") return [];
    seen.clientCalls++;
    const input = JSON.parse(item.arguments);
    const output = item.name === "sinan_question" ? input.schema.enum.at(-1) : JSON.stringify(locate(input));
    return [{ type: "function_call_output", call_id: item.call_id, output }];
  }

  const content = [{ type: "input_text", text }, ...(image ? [{ type: "input_image", image_url: image }] : [])];
  const output = [];
  let response;
  for (let input = [{ role: "user", content }]; input.length; input = response.output.flatMap(replyTo)) {
    const tools = [{ type: "function", ...LOCATE }];
    response = await respond({ model: "desk", input, tools, previous_response_id: response?.id });
    output.push(...response.output);
  }
  const all = (...types) => output.filter((item) => types.includes(item.type));
  return {
    text: all("message").map((item) => item.content[0].text).join("|"),
    reasoning: all("reasoning").map((item) => item.summary[0].text),
    tools: all("mcp_call", "function_call").map((item) => item.name),
    error: response.error,
    ...seen,
  };
}
