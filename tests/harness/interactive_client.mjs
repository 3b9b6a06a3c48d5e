// A TypeScript SDK client that follows a tool's progress and answers an elicitation. It prints what it saw.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const url = new URL(process.argv[1]);
const Transport = url.pathname === "/sse" ? SSEClientTransport : StreamableHTTPClientTransport;
const client = new Client({ name: "Cline", version: "3.1.0" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
await client.connect(new Transport(url));

const progress = [];
const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.3, steps: 3 } };
await client.callTool(slow, undefined, { onprogress: (step) => progress.push(step.progress) });
const elicited = await client.callTool({ name: "trigger-elicitation-request", arguments: {} });
await client.close();
console.log(JSON.stringify({ progress, elicited: JSON.stringify(elicited) }));
