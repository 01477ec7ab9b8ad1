"use strict";
document.getElementById("record").addEventListener("submit", async (event) => {
  event.preventDefault();
  const filled = [...event.target.querySelectorAll("input")].filter((input) => input.value !== "");
  const record = Object.fromEntries(filled.map((input) => [input.dataset.field, input.value]));
  const answer = document.getElementById("answer");
  try {
    const response = await fetch(location.origin + "/predict", {method: "POST", body: JSON.stringify(record)});
    answer.textContent = JSON.stringify(await response.json(), null, 2);
  } catch (error) {
    answer.textContent = `The server did not answer: ${error.message}`;
  }
});
