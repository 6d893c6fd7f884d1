// Files as tiles: a thumbnail for an image, and otherwise a name and a size.

import { act } from "./controls.js";
import { element, link, span } from "./dom.js";
import { size, visible } from "./format.js";
import { icon } from "./icons.js";
import { whenNear } from "./scrolling.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

// `source` gives the image's address. Without one, or if that fails, the tile has an icon.
export function tileContent({ name, media_type: mediaType, size: bytes }, source) {
  const picture = span("picture", icon("file"));
  const detail = span("detail", size(bytes));
  const showImage = async () => {
    const image = element("img", { alt: "", src: await source() });
    await image.decode();
    picture.replaceChildren(image);
  };
  return {
    nodes: [picture, span("about", element("span", { className: "name", dir: "auto" }, visible(name)), detail)],
    detail,
    showImage: () => IMAGES.includes(mediaType) && showImage().catch(() => {}),
  };
}

// A stored file's address soon lapses, so each download asks for a new one.
export function storedFile(api, file) {
  const address = async () => (await api.file(file.file_id)).url;
  const { nodes, showImage } = tileContent(file, address);
  const tile = element("button", { type: "button", className: "file" }, span("unseen", "Download"), ...nodes);
  tile.onclick = () => act(tile, "The download", async () => link(await address()).click());
  whenNear(tile, showImage);
  return element("li", {}, tile);
}
