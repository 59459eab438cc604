// Fetches the page's data: from the server or, in a saved file, from the data embedded in it.
import { unpacker } from "./pool.js";

const given = JSON.parse(document.getElementById("data").textContent);
const unpackGiven = unpacker(given.pool);

export const isFile = "answers" in given;
export const openingRoute = given.start;

export async function ask(...question) {
  if (isFile) {
    const key = question.join("/");
    if (!Object.hasOwn(given.answers, key)) throw new Error("This file does not hold that run.");
    return unpackGiven(given.answers[key]);
  }
  const url = `/${question.map(encodeURIComponent).join("/")}${location.search}`;
  const response = await fetch(url).catch(() => {
    throw new Error("The server has stopped. Run `playhead view` again, and open its new URL.");
  });
  if (!response.ok) throw new Error(await response.text());
  const { answer, pool } = await response.json();
  return unpacker(pool)(answer);
}
