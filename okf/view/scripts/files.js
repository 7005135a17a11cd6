// Images and other files of the vault. None is ever opened as a page.

import { h } from "./dom.js";
import { state } from "./state.js";
import { say } from "./writes.js";

export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const isImage = (path) => /\.(png|jpe?g|gif|webp|avif|svg|bmp)$/i.test(path);

async function download(event) {
  event.preventDefault();
  const path = event.currentTarget.dataset.file;
  try {
    const bytes = Uint8Array.from(atob(await state.source.file({ path })), (character) => character.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    h("a", { href, download: fileName(path) }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    say(`${fileName(path)}: ${error.message}`, { isError: true });
  }
}

async function showImage(image) {
  const path = image.dataset.file;
  const type = /\.svg$/i.test(path) ? "image/svg+xml" : "image/png"; // A browser tells the other kinds by their bytes.
  try {
    image.src = `data:${type};base64,${await state.source.file({ path })}`;
  } catch (error) {
    image.replaceWith(h("span", { className: "image" }, `Image: ${image.alt}. ${error.message}`));
  }
}

/** Brings to life the elements that have `data-file`. */
export function loadFiles(container) {
  for (const link of container.querySelectorAll("a[data-file]")) Object.assign(link, { href: "#", onclick: download });
  return Promise.all([...container.querySelectorAll("img[data-file]")].map(showImage));
}
