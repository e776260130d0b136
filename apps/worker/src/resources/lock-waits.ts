import type { PlacedJob, Verdict } from '#db'

// A resource's row may be locked from outside, for a moment or for hours.

const briefMs = 20
const patientMs = 250

/** How long a batch waits for a row. One at a time is patient, so locked rows cannot fill the slots. */
export class LockWaits {
  #someoneIsPatient = false

  allow(keepsNobodyWaiting: boolean): { ms: number } & Disposable {
    const isPatient = keepsNobodyWaiting && !this.#someoneIsPatient
    this.#someoneIsPatient ||= isPatient
    return {
      ms: isPatient ? patientMs : briefMs,
      [Symbol.dispose]: () => {
        if (isPatient) this.#someoneIsPatient = false
      },
    }
  }
}

/** Puts off a job whose row stayed locked, at no cost, and for longer the longer it has been in line. */
export function putOff({ id, attempts, joinedAtMs }: PlacedJob): Verdict {
  const retryInMs = Math.min(Math.max(50, (Date.now() - joinedAtMs) / 2), 2_000)
  return { id, status: 'pending', attempts, retryInMs }
}
