/** Shows one level of each LOD group. THREE.LOD would have to change the model's hierarchy. */

import * as THREE from "three";
import { getPosition, toBox3 } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { AnchorFactory } from "./transforms.js"
 */

export class LodGroups {
  #groups;

  /**
   * @param {Description.Node[]} nodes
   * @param {THREE.Mesh[][]} nodeMeshes
   * @param {AnchorFactory} createAnchor
   */
  constructor(nodes, nodeMeshes, createAnchor) {
    const members = nodes.flatMap(({ back_of, bounds, kind }, index) => {
      const { lod } = nodes[back_of ?? index];
      return lod && bounds && kind === "MESH" ? { ...lod, index, bounds, meshes: nodeMeshes[index] } : [];
    });
    this.#groups = [...Map.groupBy(members, ({ group }) => group).values()].map((levels) => {
      const [first] = levels.sort((one, other) => one.level - other.level);
      const center = toBox3(first.bounds).getCenter(new THREE.Vector3());
      return { levels, anchor: createAnchor(first.index, new THREE.Matrix4().setPosition(center)) };
    });
  }

  /** @param {THREE.Vector3} viewpoint */
  update(viewpoint) {
    for (const { levels, anchor } of this.#groups) {
      const cameraDistance = viewpoint.distanceTo(getPosition(anchor));
      const selected = levels.findLast(({ distance }) => distance <= cameraDistance) ?? levels[0];
      for (const { level, meshes } of levels) {
        // Unlike `visible`, a layer does not hide the mesh's children.
        for (const mesh of meshes) mesh.layers[level === selected.level ? "enable" : "disable"](0);
      }
    }
  }
}
