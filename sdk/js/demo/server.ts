// What the page knows of `holdfast dev`, which also plays the application's backend.

export const { gateway = "", topic = "", store = "" } = document.body.dataset;

/** Asks the backend for what a client may not do by itself, such as making a group. */
export async function post(path: string, body: object = {}): Promise<void> {
  const request = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(5000) };
  const response = await fetch(path, request).catch((cause: unknown) => {
    throw new Error("the server cannot be reached", { cause });
  });
  if (!response.ok) throw new Error((await response.text()).trim());
}
