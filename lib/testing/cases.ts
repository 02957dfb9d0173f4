import fc from 'fast-check';
import { copier } from '../plan/copy.js';
import type { OperationRequest } from './operation-client.js';

export type Case<State> = readonly [state: State, request: OperationRequest, choice: number];

export type RequestsFor<State> = (state: State) => fc.Arbitrary<OperationRequest> | OperationRequest;

interface GeneratedRequest {
  readonly requests: fc.Arbitrary<OperationRequest>;
  readonly request: fc.Value<OperationRequest>;
}

interface ShrinkContext<State> extends GeneratedRequest {
  readonly state: fc.Value<State>;
  readonly choice: number;
  /** Generates the request for another state, from the same random numbers. */
  readonly generateRequest: (state: State) => GeneratedRequest;
}

/**
 * A state, and a request that depends on it. `chain` would draw a new request for each smaller state, which loses the
 * failure and leaves the state large. So a smaller state is also tried with the request that failed.
 */
export class Cases<State> extends fc.Arbitrary<Case<State>> {
  constructor(
    private readonly states: fc.Arbitrary<State>,
    private readonly requestsFor: RequestsFor<State>,
  ) {
    super();
  }

  generate(random: fc.Random, bias: number | undefined): fc.Value<Case<State>> {
    const [choice, state] = [random.nextInt(0, 1000), this.states.generate(random, bias)];
    const generateRequest = (value: State): GeneratedRequest => {
      const given = this.requestsFor(copier()(value));
      const requests = 'generate' in given ? given : fc.constant(given);
      return { requests, request: requests.generate(random.clone(), bias) };
    };
    return caseOf({ state, choice, generateRequest, ...generateRequest(state.value) });
  }

  canShrinkWithoutContext(_value: unknown): _value is Case<State> {
    return false;
  }

  shrink(_value: Case<State>, context: unknown): fc.Stream<fc.Value<Case<State>>> {
    const origin = context as ShrinkContext<State>;
    const { state, requests, request, generateRequest } = origin;
    const smallerStates = this.states.shrink(state.value, state.context).flatMap((smaller) => {
      const regenerated = generateRequest(smaller.value);
      const isSame = fc.stringify(regenerated.request.value) === fc.stringify(request.value);
      const requestsToTry = isSame ? [origin] : [origin, regenerated];
      return requestsToTry.map((tried) => caseOf({ ...origin, ...tried, state: smaller })).values();
    });
    const smallerRequests = requests.shrink(request.value, request.context);
    return smallerStates.join(smallerRequests.map((smaller) => caseOf({ ...origin, request: smaller })));
  }
}

function caseOf<State>(origin: ShrinkContext<State>): fc.Value<Case<State>> {
  return new fc.Value([origin.state.value, origin.request.value, origin.choice], origin);
}
