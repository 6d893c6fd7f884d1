import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

export const LOCATE = {
  name: "locate",
  description: "Where the user is.",
  parameters: { type: "object", properties: { precision: { type: "string" } } },
};

export const locate = ({ precision }) => ({ [precision]: "Lisbon" });

export async function until(condition) {
  while (!(await condition())) await sleep(10);
}
