// How objects travel. A receiver cannot know their sizes, so the call moves a slot of fixed size for each object, which
// holds its length and, if they fit, its bytes. Small objects so take one ordinary call. The slot of a larger one has the
// length of its head instead, which is all but its large arrays. The head and then those arrays follow in further rounds
// of that call, its overflow, which go straight from each sender to each receiver.
import { KIB } from '@hccl/base';

export const SLOT_BYTES = KIB;
export const SLOT_HEADER_BYTES = Uint32Array.BYTES_PER_ELEMENT;

export const MAX_SLOT_LENGTH = SLOT_BYTES - SLOT_HEADER_BYTES;

export const overflows = (length: number): boolean => length > MAX_SLOT_LENGTH;

/** The length of the object whose slot begins at `at`. */
export const lengthInSlot = (view: DataView, at: number): number => view.getUint32(at, true);

/** In place of a round's number: the host must copy the slots out, and answer with the call's overflow. */
export const OVERFLOW_ROUND = -2;
