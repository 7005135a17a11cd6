// An independent MCP client: it compiles every tool's schema strictly, checks a call against it, and makes the call.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import Ajv from "ajv/dist/2020.js";

const client = new Client({ name: "typescript-sdk", version: "1" });
await client.connect(new StdioClientTransport({ command: "okf", args: ["serve"], env: process.env }));
const { tools } = await client.listTools();
const checks = Object.fromEntries(tools.map((tool) => [tool.name, new Ajv({ strict: true }).compile(tool.inputSchema)]));
const uncalled = new Set(Object.keys(checks));

async function call(name, values = {}) {
  if (!checks[name](values)) throw new Error(`${name}: ${JSON.stringify(checks[name].errors)}`);
  const result = await client.callTool({ name, arguments: values });
  if (result.isError) throw new Error(`${name}: ${result.content[0].text}`);
  uncalled.delete(name);
  return result.structuredContent;
}

await call("memory_get_last");
await call("memory_update_last", { content: "Here.", decisions: ["Yes."] });
await call("memory_store", { key: "a", content: { port: 1 }, tags: ["x"] });
await call("memory_store", { key: "b", content: "Two." });
await call("memory_edit", { key: "b", replace: [{ old: "Two", new: "2" }] });
await call("memory_link", { source: "a", target: "b" });
await call("memory_feedback", { key: "a", action: "verify" });
await call("memory_search", { query: "port" });
await call("memory_graph");
await call("memory_review");
const { revision } = await call("memory_retrieve", { key: "b" });
await call("memory_merge", { target: "c", sources: ["b"], content: "Merged.", revisions: { b: revision } });
await call("memory_delete", { key: "c" });
await call("memory_session", { action: "heartbeat" });
await call("memory_status");
await client.getPrompt({ name: (await client.listPrompts()).prompts[0].name });
await client.readResource({ uri: (await client.listResources()).resources[0].uri });
await client.close();
console.log(JSON.stringify({ tools: tools.length, uncalled: [...uncalled] }));
