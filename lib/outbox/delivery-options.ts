export interface DeliveryOptions {
  /** Tries before an effect becomes a dead letter. Default 16, which spans about two hours. */
  readonly attempts: number;
  /** Milliseconds before the first retry. It doubles each time, up to an hour. Default 250. */
  readonly backoff: number;
  /** Milliseconds after which a try that has not ended counts as failed. Default 30,000. */
  readonly timeout: number;
  /** Milliseconds between looks for effects that other instances left. Default 1,000. */
  readonly pollInterval: number;
  /** Milliseconds after which an instance that has gone silent loses its effect to another. Default 15,000. */
  readonly lease: number;
}

export const DEFAULT_DELIVERY: DeliveryOptions = {
  attempts: 16,
  backoff: 250,
  timeout: 30_000,
  pollInterval: 1000,
  lease: 15_000,
};
