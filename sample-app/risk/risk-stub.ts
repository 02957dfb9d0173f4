import { Injectable } from '@nestjs/common';
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { Settings } from '../settings.js';
import { type Answer, StubServer } from '../stub-server.js';

export interface Risk {
  /** From 0, which is safe, to 100. */
  readonly score: number;
  /** Goes up whenever the score is set. */
  readonly version: number;
}

const FIRST_RISK: Risk = { score: 12, version: 1 };
const BAD_SCORE: Answer = [400, { error: 'Send {"score":80}, with a number from 0 to 100.' }];

/** Plays the risk service when there is no RISK_URL. `GET /scores/:userId` reads a score, and a PUT sets it. */
@Injectable()
export class RiskStub extends StubServer {
  private readonly risksByPath = new Map<string, Risk>();

  constructor(settings: Settings) {
    super(settings.riskUrl, BAD_SCORE);
  }

  protected async answer(request: IncomingMessage): Promise<Answer> {
    const { method, url: path = '' } = request;
    if (!/^\/scores\/[1-9]\d*$/.test(path)) return [404, { error: 'Use /scores/<user id>.' }];
    if (method === 'GET') return [200, this.riskAt(path)];
    if (method !== 'PUT') return [405, { error: 'Use GET or PUT.' }];

    const { score } = (await json(request)) as { score?: unknown };
    if (typeof score !== 'number' || score < 0 || score > 100) return BAD_SCORE;
    const risk = { score, version: this.riskAt(path).version + 1 };
    this.risksByPath.set(path, risk);
    return [200, risk];
  }

  private riskAt(path: string): Risk {
    return this.risksByPath.get(path) ?? FIRST_RISK;
  }
}
