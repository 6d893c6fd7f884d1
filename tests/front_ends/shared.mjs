import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

export const LOCATE = {
  name: "locate",
  description: "Where the user is.",
  parameters: { type: "object", properties: { precision: { type: "string" } } },
};

export const locate = ({ precision }) => ({ [precision]: "Lisbon" });

/** Before rejoining, since a test may have killed the server. */
export async function backAgain(url) {
  await sleep(200);
  await until(() => fetch(`${url}/healthz`).then((response) => response.ok, () => false));
}

export async function until(condition) {
  while (!(await condition())) await sleep(10);
}

export const END_USER = { "X-Sinan-Caller": "jwt:ada" };

export async function approveAsOperator(url, runId) {
  const { approvals } = await (await fetch(`${url}/v1/runs/${runId}`)).json();
  const body = JSON.stringify({ decisions: [{ id: approvals[0].id, approve: true }] });
  await fetch(`${url}/v1/runs/${runId}/approvals`, { method: "POST", body });
}
